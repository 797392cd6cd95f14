"""The gate: answers admission requests, and opens Holds."""

import traceback

from helmhold.adapters.bus import Publish
from helmhold.managers import MANAGERS
from helmhold.model.admission import ADMIT, AdmissionRequest, Reply
from helmhold.model.base import labels_of
from helmhold.model.errors import BadInput
from helmhold.model.keys import Kind
from helmhold.model.names import PROBE
from helmhold.model.record import RecordHead
from helmhold.stages.gate import at_managers, at_objects, at_storage
from helmhold.stages.gate.review import Review
from helmhold.stages.survey.releases import Site

PROBE_ANSWER = "helmhold: the probe reached the gate; mode="


class Gate:
    def __init__(self, site: Site, publish: Publish) -> None:
        self._site = site
        self._publish = publish
        self._refused_last = False

    def answer(self, request: AdmissionRequest) -> Reply:
        """Raises if the cluster cannot be read. The webhook's failure policy then decides."""
        try:
            reply = self._answer(Review(self._site, request, self._publish))
        except (TypeError, AttributeError, ValueError, LookupError) as error:
            # A mutating webhook is called before the schema is checked. The error's own words can quote a value.
            where = " > ".join(frame.name for frame in traceback.extract_tb(error.__traceback__))
            raise BadInput(f"the object does not fit its kind ({type(error).__name__} in {where})") from None
        self._refused_last = reply.refusal is not None
        return reply

    def _answer(self, review: Review) -> Reply:
        request = review.request
        if request.dry_run and PROBE in labels_of(request.obj):
            return self._answer_probe(review)
        if head := RecordHead.of(request.obj):
            return at_storage.answer(review, head)
        if request.operation == "UPDATE":
            return at_managers.answer(review) if Kind.of(request.obj) in MANAGERS else ADMIT
        return at_objects.answer(review, self._refused_last)

    def _answer_probe(self, review: Review) -> Reply:
        # The reads that every refusal depends on.
        review.holds.all()
        review.survey.records.marked()
        return Reply(refusal=PROBE_ANSWER + self._site.policy.mode)
