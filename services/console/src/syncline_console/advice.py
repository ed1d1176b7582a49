"""The APIs' messages name the command's flags. Where the console shows one, it names its own buttons instead."""

import re
from collections.abc import Mapping
from typing import Any

_PHRASES = {
    r"run once with --allow-\w+\. Add that to the repair": 'press "Repair without this guard"',
    r"say so with same_system \(--same-system\)": 'choose "It is the same system" under "If its address changes"',
    r"forget the links with drop_links \(--drop-links\)": 'choose "It is another system"',
    r", or pass cascade=true to delete them too, with their traces": "",
    r"run it with --mode development": 'tick "Development mode" under "Run with options"',
    r"run once with --allow-removals": 'press "Preview the removals" on the run\'s page, and then "Run for real"',
    r"run once with --allow-changes": 'press "Preview the changes" on the run\'s page, and then "Run for real"',
    r"restart this one with --keep-link": 'press "It is the same record"',
    r"restart it by its key": 'press "It is another record"',
    r"run with --full": 'tick "Read everything" under "Run with options"',
    r"run with --dry-run": 'press "Dry run"',
    r"--limit would leave": "A limit would leave",
    r"allow it with --types ": "give the field a type: ",
    r"Add --dry-run": 'Tick "Dry run" too',
    r"under params, or with --param": 'among the task\'s parameters, or under "Run with options"',
    r" `syncline apply --draft` saves one\.": "",
    r" `syncline parked` lists the ids\.": "",
}


def in_console(message: str, run: Mapping[str, Any] | None = None) -> str:
    if run and run["approval"] and run["status"] == "failed":
        message = re.sub("run once with --allow-(removals|changes)", "approve the preview on the run's page", message)
    for phrase, instead in _PHRASES.items():
        message = re.sub(phrase, instead, message)
    return message
