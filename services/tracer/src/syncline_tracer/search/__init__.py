"""Finds traces by the start of their key, by their link, and by the values of some fields.

An index of MongoDB's would cost a first load several entries for each record. This one costs a document for some
hundred: each batch sorts its terms, and stores them as a *run* of *pages*. Runs are merged later, so that a search has
few to look into. The index only proposes. Every trace that it names is checked, so a stale entry does no harm.

| Module | Its job |
|---|---|
| `terms` | What a trace is found by |
| `pages` | The stored form of entries, and which runs to merge |
| `indexing` | What a folded batch adds |
| `upkeep` | Building, erasing and merging, under a lease |
| `finding` | A search |
"""
