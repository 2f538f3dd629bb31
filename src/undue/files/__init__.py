"""Reading tables, DHIS2 and ERA5 downloads, and writing results safely."""
