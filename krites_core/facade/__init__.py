"""The methods of `Krites`, one module for each kind of work."""
