"""The engines that come with Strain. Each module imports its engine, and defines one class."""
