"""What a one-way run does about links, apart from using them: before it reads, and before it writes."""

from dataclasses import dataclass

from syncline_common.specs.policies import Disable
from syncline_common.specs.transfer import Transfer
from syncline_executor.ledger.ledger import Ledger
from syncline_executor.ledger.witnesses import are_kept
from syncline_executor.mapping.content import Content
from syncline_executor.mapping.mapper import Mapper
from syncline_executor.names import find_name
from syncline_executor.ports.report import Report
from syncline_executor.schema.target import Target
from syncline_executor.values.masking import Masking
from syncline_executor.write.proof import Prover
from syncline_executor.write.upsert import adoption
from syncline_executor.write.upsert.review import review


@dataclass(frozen=True)
class LinkKeeper:
    spec: Transfer
    ledger: Ledger
    prover: Prover
    report: Report
    warnings: list[str]
    """Gets those that it gives."""

    @property
    def witnessed(self) -> bool:
        """Whether the task's links have witnesses."""
        described = self.prover.writer.description
        return described.can_find and are_kept(described, self.spec.match_fields)

    @property
    def is_adopting(self) -> bool:
        return self.witnessed and self.ledger.head.witnessed != self.spec.match_fields

    def before_reading(self) -> None:
        """What this opens decides how much of the source is read."""
        if self.is_adopting:
            adoption.from_keys(self.ledger, self.spec, self.prover.writer)
        self._review()

    def before_planning(self, mapper: Mapper, masking: Masking) -> None:
        described, head = self.prover.writer.description, self.ledger.head
        linked_by = [find_name(name, mapper.mapped) for name in described.primary_key or mapper.match]
        hides = any(name and masking.covers([name, *mapper.mapped[name].inputs]) for name in linked_by)
        hides |= described.personal_links
        if self.is_adopting and adoption.any_lacking(self.ledger):
            adoption.from_source(self.ledger, mapper, Content(mapper, masking))
            self._review()
            if self.prover.database:
                adoption.from_destination(self.ledger, self.spec, self.prover.writer)
        witnessed = self.spec.match_fields if self.witnessed else head.witnessed
        if (head.object, head.hides_links, head.witnessed) != (described.name, hides, witnessed):
            self.ledger.commit(object=described.name, hides_links=hides, witnessed=witnessed)

    def _review(self) -> None:
        """Only `upsert` promises that the destination has every record, and only a database is cheap to ask."""
        destination, writer = self.spec.destination, self.prover.writer
        refills = destination.action == "upsert" and not destination.drained
        verifies = self.ledger.context.run.options.purpose == "verify"
        if refills and not verifies and (self.prover.database or isinstance(writer, Target)):
            disables = isinstance(self.spec.on_missing, Disable)
            found = review(self.ledger, self.prover, witnessed=self.witnessed, disables=disables)
            self.warnings.extend([found.told(writer.description.name)] if found else [])
            self.report.warn(*self.warnings)
