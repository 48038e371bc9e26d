"""A template is rendered once for similar records, and each record still gets its own folder."""

from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sluice.core.records import BadRecord
from sluice.router.folders import Folders, TimeField
from sluice.router.golang.template import Template
from sluice.router.golang.time import RFC3339_NANO
from sluice.router.golang.time_parser import TimeParser

TEMPLATES = [
    '{{ .tag }}/{{ .time.Format "2006-01-02T15" }}',
    '{{ .time.Format "15:04:05" }}',
    '{{ .time.Format "15:04.000" }}',
    '{{ .time.Format "15:04 MST -07:00:00" }}',
    "{{ .time.Unix }}",
    "{{ .time.UnixNano }}",
    "{{ .time }}",
    '{{ .time.UTC.Format "15:04" }}',
    '{{ if eq .tag "a" }}{{ .time.Second }}{{ else }}{{ .time.Minute }}{{ end }}',
    '{{ .tag.name }}/{{ index . "other" }}',
    "{{ with .tag }}{{ .name }}{{ else }}{{ $.other }}{{ end }}",
    '{{ printf "%v" .tag }}',
]
times = st.builds(
    "{}T10:{}:{}{}{}".format,
    st.sampled_from(["2026-03-09", "1880-01-01"]),  # Then, Tokyo was 9:18:59 ahead.
    st.sampled_from(["00", "59"]),
    st.sampled_from(["00", "01", "59", "60"]),
    st.sampled_from(["", ".5", ".000000001"]),
    st.sampled_from(["Z", "+09:00"]),
)
values = st.sampled_from([None, 1, 1.0, True, "1", "a", "", [], {}, {"name": 1}, {"name": None}])
records = st.fixed_dictionaries({}, optional={"tag": values, "other": values, "time": times | values})


@pytest.mark.parametrize("text", TEMPLATES)
@given(st.lists(records, min_size=10, max_size=30), st.sampled_from([UTC, ZoneInfo("Asia/Tokyo")]))
def test_records_that_share_a_rendering_get_their_own_folders(text, batch, zone):
    template, time = Template(text, {}, "time"), TimeField("time", TimeParser(RFC3339_NANO), zone)
    paths = [path for path in template.paths if path[0] != "time"]
    batch += [record | {"time": other.get("time")} for record in batch[:3] for other in batch]

    def alone(record):
        try:
            return template.render(time.parsed(record))
        except BadRecord as bad:
            return bad

    shared = Folders(lambda record, _: template.render(record), paths, time)(batch, "name")
    assert list(map(repr, shared)) == [repr(alone(record)) for record in batch]
