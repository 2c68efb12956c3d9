"""Three small compiled games that are seen as pictures: the test bed for everything that learns from pixels."""
