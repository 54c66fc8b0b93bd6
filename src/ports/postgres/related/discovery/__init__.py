"""What a fit finds out about related tables: their links, their times, their pace and their columns."""
