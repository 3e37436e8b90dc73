"""Fly a figure-eight in wind with a wrong model, with and without learning. No ROS is needed."""

import hmpc_ros

for residual in ("none", "sparse"):
    settings = hmpc_ros.make_settings(mismatch="gusty", reference="figure8", residual=residual, duration=10)
    flight = hmpc_ros.fly(settings)
    print(f"residual {residual}: {100 * flight.rms(after=5):.1f} cm RMS")
