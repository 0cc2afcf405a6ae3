"""Reading the text files and tables that users bring, as editors and spreadsheets save them."""
