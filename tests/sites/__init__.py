"""Sites made of other people's code, served on loopback for the tests and the benchmarks."""
