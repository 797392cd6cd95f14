"""obstore does not read ~/.aws, so alone it could act as another account than the user's other tools do."""

import os
from datetime import timedelta
from typing import Any

from boto3 import Session
from botocore.exceptions import BotoCoreError
from obstore.auth.boto3 import Boto3CredentialProvider

from helmhold.model.errors import BadInput

# The SDK hands out temporary credentials that have at least this long to live.
_CREDENTIALS_LIFE = timedelta(minutes=10)


def profile_options() -> dict[str, Any]:
    """The options for an S3 store that AWS_PROFILE, or else the default profile, gives. Empty if there is neither."""
    # A template leaves a variable empty to mean that it is not set, but the SDK would look for a profile named "".
    for name in ("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        if os.environ.get(name) == "":
            del os.environ[name]
    try:
        # The AWS CLI reads AWS_REGION, and the SDK does not.
        session = Session(region_name=os.environ.get("AWS_REGION"))
        if session.profile_name not in session.available_profiles:
            return {}
        if session.get_credentials() is None:
            raise BadInput(f"the AWS profile {session.profile_name} has no credentials")
        options: dict[str, Any] = {"credential_provider": Boto3CredentialProvider(session, ttl=_CREDENTIALS_LIFE)}
        endpoint = session.client("s3").meta.endpoint_url
    except BotoCoreError as error:
        raise BadInput(f"cannot use the AWS profile: {error}") from None
    return options if endpoint.endswith(".amazonaws.com") else options | {"endpoint": endpoint}
