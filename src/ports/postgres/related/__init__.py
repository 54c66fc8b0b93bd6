"""Related tables: finds the links between them, and turns a description of features into SQL."""
