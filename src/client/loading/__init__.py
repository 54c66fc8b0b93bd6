"""Takes files and data frames into tables. A reader writes its rows as `COPY` takes them, and `tables` sends them."""
