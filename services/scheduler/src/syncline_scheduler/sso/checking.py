"""What `syncline doctor` says about single sign-on."""

from typing import Literal

from syncline_common.service.runtime import Runtime
from syncline_common.stores.workspaces import Workspaces
from syncline_common.time import clock
from syncline_scheduler.sso.provider import Provider, ProviderFault


async def check_sign_on(runtime: Runtime) -> tuple[Literal["ok", "warning", "failed"], str]:
    """Only a sign-in can try the client's id, secret and redirect URIs."""
    provider = Provider(runtime.settings)
    try:
        await provider.keys(await provider.describe(clock.now()))
    except ProviderFault as fault:
        return "failed", str(fault)
    mapped = {workspace for roles in runtime.settings.oidc_roles.values() for workspace in roles}
    if missing := sorted(mapped - await Workspaces(runtime.db).living(mapped)):
        return "warning", f"SYNCLINE_OIDC_ROLES names workspaces that do not exist: {', '.join(missing)}."
    return "ok", f"{runtime.settings.oidc_issuer} answers, and publishes its keys."
