"""From noisy samples to smooth positions, rates and accelerations."""
