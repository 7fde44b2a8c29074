"""The console and the HTTP API behind `krites serve`. Both are clients of the `Krites` facade."""
