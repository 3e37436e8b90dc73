"""Equations of motion from noisy logs, by SINDy-PI."""
