"""X as standardised products, however it is stored."""
