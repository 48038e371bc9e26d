"""Who gets records: tenants' names, the whitelist, changes to it, and what each producer may send."""
