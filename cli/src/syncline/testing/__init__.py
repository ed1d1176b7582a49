"""`syncline test`: runs given records through a task's real mapping, with no server and no channel."""
