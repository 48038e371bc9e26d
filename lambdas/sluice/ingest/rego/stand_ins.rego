# These are called in place of built-in functions that regopy 1.5 gets wrong. A stand-in has its function's
# name, with _ for each dot, after fixed_. Where it cannot give the right answer, it refuses.
package sluice

refuse := to_number("refused")

# regopy keeps a string as JSON spells it, and many functions read that spelling. trim gives the characters
# themselves. Each function then takes off one pair of quotes, so here is a pair for it to take.
characters(text) := trim(concat("", ["x\"", text, "\"x"]), "x")

# For functions whose result would have to be spelled again.
plain(text) := text if count(text) == count(characters(text))

else := refuse

# The C++ library matches by recursion, and a long text ends the process.
short(text) := text if count(text) <= 32000

else := refuse

fixed_count(value) := count(characters(value)) if is_string(value)

else := count(value)

fixed_contains(text, part) := contains(characters(text), characters(part))

fixed_endswith(text, end) := endswith(characters(text), characters(end))

fixed_indexof(text, part) := indexof(characters(text), characters(part))

fixed_base64_encode(text) := base64.encode(characters(text))

fixed_base64url_encode(text) := base64url.encode(characters(text))

fixed_hex_encode(text) := hex.encode(characters(text))

fixed_crypto_md5(text) := crypto.md5(characters(text))

fixed_crypto_sha1(text) := crypto.sha1(characters(text))

fixed_crypto_sha256(text) := crypto.sha256(characters(text))

fixed_regex_match(pattern, text) := regex.match(pattern, characters(short(text)))

fixed_regex_replace(text, pattern, by) := regex.replace(plain(short(text)), pattern, by)

fixed_regex_split(pattern, text) := regex.split(pattern, plain(short(text)))

fixed_regex_find_n(pattern, text, most) := regex.find_n(pattern, plain(short(text)), most)

fixed_regex_find_all_string_submatch_n(pattern, text, most) := regex.find_all_string_submatch_n(pattern, plain(short(text)), most)

fixed_upper(text) := upper(plain(text))

fixed_substring(text, start, length) := substring(plain(text), start, length)

fixed_trim(text, cut) := trim(plain(text), cut)

fixed_trim_left(text, cut) := trim_left(plain(text), cut)

fixed_trim_right(text, cut) := trim_right(plain(text), cut)

fixed_trim_space(text) := trim_space(plain(text))

# It stops at the first character that is no part of a number.
fixed_to_number(value) := refuse if {
	is_string(value)
	not regex.match(`^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?$`, short(value))
}

else := to_number(value)

# Its verbs for integers keep 32 bits.
fixed_sprintf(layout, values) := refuse if {
	some value in values
	is_number(value)
	abs(value) > 2147483647
	regex.match(`%([-+ #0-9]+d|[-+ #0-9]*[xXob])`, layout)
}

else := sprintf(concat("%%", [replace(part, "%d", "%v") | some part in split(layout, "%%")]), values)

# It cannot read a Z.
fixed_time_parse_rfc3339_ns(text) := time.parse_rfc3339_ns(replace(text, "Z", "+00:00"))
