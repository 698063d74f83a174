"""The compiled modules, built from the top-level _fast folder. Their stubs are kept here."""
