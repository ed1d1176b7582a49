"""Connectors that are programs of their own, which the operator has installed: Singer's and Airbyte's."""
