"""Google's token and metadata servers.  A service account's claim is verified by Google's own library."""

import json
import secrets
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from google.auth import jwt
from web import make_error_reply

AUDIENCE = "https://oauth2.googleapis.com/token"
EMAIL = "writer@shop.example"
USER = {"client_id": "client", "client_secret": "SECRET&of=client", "refresh_token": "1//SECRET+refresh"}

CLOUD_PLATFORM = "https://www.googleapis.com/auth/cloud-platform"
FEDERATION = {
    "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/pool/providers/shop",
    "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
}
EXCHANGE = {
    **FEDERATION,
    "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
    "subject_token": "SECRET+subject=token",
}


class Tokens:
    def __init__(self, script, scope):
        self.script, self.scope = script, scope
        self.key = rsa.generate_private_key(65537, 2048)
        self.expiries = {}
        self.scopes = {}

    def files(self, origin):
        """The content of each type of credentials file."""
        pem = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
        members = {
            "service_account": {"client_email": EMAIL, "private_key": pem, "private_key_id": "first"},
            "authorized_user": {**USER, "quota_project_id": "payer"},
        }
        files = {kind: {"type": kind, "token_uri": f"{origin}/token", **own} for kind, own in members.items()}
        subject_path = Path("subject-token").resolve()
        subject_path.write_text(EXCHANGE["subject_token"] + "\n")
        files["external_account"] = {
            "type": "external_account",
            "token_url": f"{origin}/token",
            "credential_source": {"file": str(subject_path)},
            **FEDERATION,
        }
        files["impersonated_service_account"] = {
            "type": "impersonated_service_account",
            "service_account_impersonation_url": f"{origin}/v1/serviceAccounts/{EMAIL}:generateAccessToken",
            "source_credentials": files["authorized_user"],
            "delegates": [],
        }
        return files

    def check_request(self, request):
        """Returns the error reply to a request whose token is unknown or lacks the scope, or else None."""
        authorization = request.headers["Authorization"]
        if not self.is_authorized(authorization):
            return make_error_reply(401, "authError", "Invalid Credentials")
        scope = self.scopes[authorization]
        may_read = scope.endswith("devstorage.read_only") and request.path[0] == "storage"
        if scope not in (self.scope, CLOUD_PLATFORM) and not (may_read and request.method == "GET"):
            return make_error_reply(
                403, "insufficientPermissions", "Request had insufficient authentication scopes."
            )
        return None

    def is_authorized(self, authorization):
        return time.time() < self.expiries.get(authorization, 0)

    def is_signed(self, assertion):
        public = self.key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
        try:
            claims = jwt.decode(assertion, {"first": public}, audience=AUDIENCE)
        except ValueError:
            return False
        named = claims["iss"] == EMAIL and claims["scope"] in (self.scope, CLOUD_PLATFORM)
        return named and claims["exp"] - claims["iat"] <= 3600 and not set("=+/") & set(assertion)

    def grant(self, flow, scope=CLOUD_PLATFORM):
        """A fault's `scope` stands for a VM's access scopes, which no request can widen."""
        fault = self.script.next_fault("token")
        if "status" in fault:
            return fault["status"], {"error": fault["error"]}
        token, lifetime_s = f"SECRET-{secrets.token_hex(8)}", fault.get("expires_in", 3600)
        self.expiries[f"Bearer {token}"] = time.time() + 3600
        self.scopes[f"Bearer {token}"] = fault.get("scope", scope)
        self.script.seen["token"].append(flow)
        return 200, {"access_token": token, "expires_in": lifetime_s}

    def impersonate(self, request):
        if self.scopes.get(request.headers["Authorization"]) != CLOUD_PLATFORM:
            return make_error_reply(
                403, "forbidden", "Permission 'iam.serviceAccounts.getAccessToken' denied"
            )
        status, granted = self.grant("impersonation", *json.loads(request.body)["scope"])
        if status != 200:
            return status, granted
        expiry = datetime.now(UTC) + timedelta(hours=1)
        return 200, {"accessToken": granted["access_token"], "expireTime": f"{expiry:%FT%TZ}"}

    def route(self, request):
        match request.method, request.path:
            case "POST", ["token"] if request.headers["Content-Type"] == "application/x-www-form-urlencoded":
                form = dict(parse_qsl(request.body.decode()))
                kind = form.pop("grant_type")
                if kind == "refresh_token" and form == USER:
                    return self.grant("authorized_user")
                assertion = form.get("assertion", "")
                if kind == "urn:ietf:params:oauth:grant-type:jwt-bearer" and self.is_signed(assertion):
                    return self.grant("service_account", jwt.decode(assertion, verify=False)["scope"])
                scope = form.pop("scope", "")
                if kind == "urn:ietf:params:oauth:grant-type:token-exchange" and form == EXCHANGE:
                    return self.grant("external_account", scope)
                return 400, {"error": "invalid_grant", "error_description": "Not recognised."}
            case "POST", ["v1", "serviceAccounts", method] if method == f"{EMAIL}:generateAccessToken":
                return self.impersonate(request)
            case "GET", ["computeMetadata", "v1", "instance", "service-accounts", "default", "email"]:
                return (200, EMAIL.encode()) if request.headers["Metadata-Flavor"] == "Google" else (403, b"")
            case "GET", ["computeMetadata", "v1", "instance", "service-accounts", "default", "token"]:
                return (
                    self.grant("metadata") if request.headers["Metadata-Flavor"] == "Google" else (403, b"")
                )
            case "POST", ["control", "expire-tokens"]:
                self.expiries.clear()
                return 200, {}
