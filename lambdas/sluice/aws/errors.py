"""Errors of AWS's SDK, reworded to name the place and the way out."""

from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from sluice.core.errors import SluiceError

# Failures whose message explains them, and never quotes a record.
EXPECTED_ERRORS = (SluiceError, BotoCoreError, ClientError, OSError)

_NOT_THERE = "does not exist; check the name, the account and the region, and that the stack is deployed"
_MEANINGS = {
    ("NoSuchBucket",): "the bucket {name} " + _NOT_THERE,
    ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"): "the queue {name} " + _NOT_THERE,
    ("403", "AccessDenied", "AccessDeniedException"): (
        "access denied to {operation} on {place}; check whose credentials these are and what they may do "
        "({message})"
    ),
    ("ExpiredToken", "InvalidAccessKeyId", "InvalidClientTokenId", "InvalidToken", "SignatureDoesNotMatch"): (
        "AWS refused the credentials ({code}); log in again"
    ),
}


def describe_error(error: Exception) -> str:
    """An expected error, with its place and the way out, which the SDK's own messages lack."""
    match error:
        case NoCredentialsError():
            return "no AWS credentials were found; log in, or set AWS_PROFILE"
        case NoRegionError():
            return "no AWS region is set; set `region` in the settings, or AWS_DEFAULT_REGION"
        case ClientError(response={"Error": {"Code": code, **told}, "Place": dict(where)}):
            usual = "{operation} on {place} failed ({code}): {message}"
            meaning = next((meaning for codes, meaning in _MEANINGS.items() if code in codes), usual)
            return meaning.format(
                **where, operation=error.operation_name, code=code, message=told.get("Message")
            )
    return " ".join(str(error).splitlines())
