"""The metrics that the alarms and the dashboard read."""

from aws_cdk import Duration
from aws_cdk import aws_logs as logs
from aws_cdk import aws_sqs as sqs
from aws_cdk.aws_cloudwatch import IMetric, MathExpression, Metric

from sluice.handlers.telemetry import NAMESPACE
from sluice_cdk.function import Function
from sluice_cdk.worker import QueueFunction

_MIN_RECORDS_PER_HOUR = 100  # With fewer, the dropped share is not computed.


def emitted(function: Function, name: str, statistic: str = "Sum", period: Duration | None = None) -> Metric:
    return Metric(
        namespace=NAMESPACE,
        metric_name=name,
        dimensions_map={"service": function.name},
        statistic=statistic,
        period=period,
    )


def errors(function: Function) -> IMetric:
    """Adds crashes and timeouts, which Lambda counts, to failed work items, which Lambda does not."""
    if not isinstance(function, QueueFunction):
        return function.function.metric_errors()
    parts = {"crashed": function.function.metric_errors(), "failed": emitted(function, "Failures")}
    total = "FILL(crashed, 0) + FILL(failed, 0)"
    return MathExpression(expression=total, using_metrics=parts, label=function.purpose)


def dropped_share(function: Function, *, jump: bool = False) -> MathExpression:
    """The percentage of an hour's records that was dropped, or with `jump`, its rise since the last hour."""
    share = f"IF(read >= {_MIN_RECORDS_PER_HOUR}, 100 * dropped / read)"
    counts = {"read": emitted(function, "RecordsRead"), "dropped": emitted(function, "RecordsDropped")}
    formula, hour = f"DIFF({share})" if jump else share, Duration.hours(1)
    return MathExpression(expression=formula, using_metrics=counts, period=hour, label="dropped, %")


def files_from(account: str, live: Function) -> Metric:
    """Counts the filter's log lines, so that only a producer that is watched costs a metric."""
    wanted = {"$.message": "filtered", "$.producer": account}
    pattern = logs.FilterPattern.all(
        *(logs.FilterPattern.string_value(key, "=", value) for key, value in wanted.items())
    )
    counter = live.logs.add_metric_filter(
        f"FilesFrom{account}",
        filter_pattern=pattern,
        metric_namespace=NAMESPACE,
        metric_name=f"{live.name}/FilesFrom{account}",
    )
    return counter.metric(statistic="Sum", period=Duration.hours(1))


def waiting(queue: sqs.Queue) -> Metric:
    return queue.metric_approximate_number_of_messages_visible()


def age(queue: sqs.Queue) -> Metric:
    return queue.metric_approximate_age_of_oldest_message()


def retried_age(worker: QueueFunction) -> Metric:
    """SQS leaves out messages that were received three times, so the function reports their age itself."""
    return emitted(worker, "RetriedMessageAge", "Maximum")


def throttled(stream: str) -> Metric:
    return _of_stream(stream, "ThrottledRecords", "Sum")


def freshness(stream: str) -> Metric:
    return _of_stream(stream, "DeliveryToS3.DataFreshness", "Maximum")


def partitions(stream: str) -> Metric:
    return _of_stream(stream, "PartitionCount", "Maximum")


def over_partition_cap(stream: str) -> Metric:
    return _of_stream(stream, "PartitionCountExceeded", "Maximum")


def _of_stream(stream: str, name: str, statistic: str) -> Metric:
    dimensions = {"DeliveryStreamName": stream}
    return Metric(namespace="AWS/Firehose", metric_name=name, dimensions_map=dimensions, statistic=statistic)
