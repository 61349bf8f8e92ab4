"""Does a rebuilt session forget, and what does it cost? See docs/benchmarks.md."""
