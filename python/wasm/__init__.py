"""What a Guest needs under Pyodide, beside `guest.program`. src/host/wasm/runner.mjs supplies its devices."""
