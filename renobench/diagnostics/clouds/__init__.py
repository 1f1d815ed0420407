"""The audit of a model on a point cloud."""

from renobench.diagnostics.clouds.audit import audit_cloud
from renobench.diagnostics.clouds.result import CloudAudit

__all__ = ["CloudAudit", "audit_cloud"]
