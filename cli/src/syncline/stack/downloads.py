"""How conda-forge is reached from this machine: the mirror, proxy and certificates that other tools are told of."""

import os
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import certifi
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from syncline.errors import CommandError

CHANNEL = "conda-forge"
_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_SWITCHES = ("true", "false", "yes", "no", "on", "off", "0", "1", "truststore")
"""What `ssl_verify` holds when it names no file. None turns the check off here: what is fetched gets run."""


@dataclass(frozen=True)
class Route:
    channel: str = field(repr=False)
    """conda-forge's name, or a mirror's URL."""
    variables: dict[str, str] = field(repr=False)
    """For the environment, from which alone the installer takes its proxy and certificates."""


def route_here() -> Route:
    found = route(os.environ, _condarc())
    if (bundle := found.variables.get("SSL_CERT_FILE")) and not Path(bundle).is_file():
        raise CommandError(f"There is no file of certificates at {bundle}. Set SSL_CERT_FILE to one, or unset it.")
    system = ssl.get_default_verify_paths()
    if not (bundle or system.cafile or system.capath or Path("/etc/ssl/certs").is_dir()):
        found.variables["SSL_CERT_FILE"] = certifi.where()
    return found


def route(environment: Mapping[str, str], condarc: Mapping[str, Any]) -> Route:
    """The environment wins over conda's files."""
    variables = {}
    verify = str(environment.get("CONDA_SSL_VERIFY") or condarc.get("ssl_verify", ""))
    bundles = [*map(environment.get, _BUNDLES), None if verify.lower() in _SWITCHES else verify]
    if bundle := next(filter(None, bundles), None):
        variables["SSL_CERT_FILE"] = str(Path(bundle).expanduser())
    for scheme in ("http", "https"):
        name = f"{scheme}_proxy"
        proxy = environment.get(name) or environment.get(name.upper()) or _entry(condarc, "proxy_servers", scheme)
        if proxy:
            variables[name.upper()] = str(proxy)
    return Route(_mirror(environment, condarc) or CHANNEL, variables)


def _mirror(environment: Mapping[str, str], condarc: Mapping[str, Any]) -> str | None:
    listed = [str(url).rstrip("/") for url in _as_list(condarc.get("channels"))]
    urls = [
        _below(environment.get("CONDA_CHANNEL_ALIAS") or environment.get("MAMBA_CHANNEL_ALIAS")),
        *_as_list(_entry(condarc, "mirrored_channels", CHANNEL)),
        _below(_entry(condarc, "custom_channels", CHANNEL)),
        *(url for url in listed if "://" in url and url.endswith(f"/{CHANNEL}")),
        _below(condarc.get("channel_alias")),
    ]
    url = next(filter(None, urls), None)
    if url and "://" not in str(url):
        raise CommandError(f"The mirror of {CHANNEL} in CONDA_CHANNEL_ALIAS or .condarc must start with https://.")
    return url and str(url)


def _below(base: object) -> str | None:
    return f"{str(base).rstrip('/')}/{CHANNEL}" if base else None


def _entry(condarc: Mapping[str, Any], key: str, name: str) -> Any:
    return entries.get(name) if isinstance(entries := condarc.get(key), dict) else None


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _condarc() -> dict[str, Any]:
    """A later file wins, key by key."""
    home = Path.home()
    files = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc"), home / ".config/conda/.condarc"]
    files += [home / ".conda/.condarc", home / ".condarc", home / ".mambarc"]
    files += [Path(named) for name in ("CONDARC", "MAMBARC") if (named := os.environ.get(name))]
    settings: dict[str, Any] = {}
    for file in filter(os.path.isfile, files):
        try:
            content = YAML(typ="safe", pure=True).load(os.path.expandvars(file.read_text(encoding="utf-8-sig")))
        except (YAMLError, UnicodeError):  # their text quotes the line, which may hold a password
            raise CommandError(f"{file} is not valid YAML, so its mirror and proxy are unknown. Correct it.") from None
        settings |= content if isinstance(content, dict) else {}
    return settings
