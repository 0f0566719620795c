"""What `strain trace` runs inside a script's interpreter. docs/trace.md is the manual."""
