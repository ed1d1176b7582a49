"""What settings need to know of signing in to Google. It loads no HTTP client."""

TOKEN_URL = "https://oauth2.googleapis.com/token"


def require_one_sign_in(service_account: str | None, *personal: str | None) -> None:
    if any(personal) if service_account else not all(personal):
        raise ValueError('give either "service_account", or "client_id", "client_secret" and "refresh_token"')
