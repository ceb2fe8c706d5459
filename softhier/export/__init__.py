"""Applications for the real SoftHier, and what they leave behind."""

from softhier.export.application import application_files
from softhier.export.measurement import Measurement, read_measurement
from softhier.export.record import Record

__all__ = ["Measurement", "Record", "application_files", "read_measurement"]
