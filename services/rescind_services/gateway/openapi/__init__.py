"""The gateway's description of itself, made from the types that it decodes and encodes."""

from rescind_services.gateway.openapi.catalogue import catalogue
from rescind_services.gateway.openapi.document import document, routes

__all__ = ["catalogue", "document", "routes"]
