"""What the enrolment form asks for, kept until the voice has been heard."""

from dataclasses import dataclass

from voicegate.errors import AlreadyEnrolled, MemberError
from voicegate.gate.enrolment import Enrolled, Enrolment, check_doors
from voicegate.gate.gate import Gate
from voicegate.store.permit import Permit


@dataclass(frozen=True)
class EnrolmentForm:
    name: str
    consent: str
    uid: str | None = None
    """Of a member who is recorded again."""
    replace: bool = False
    permit: Permit | None = None
    doors: list[str] | None = None

    def begin(self, gate: Gate) -> Enrolment:
        if self.uid and not ((member := gate.store.find(self.name)) and member.uid == self.uid):
            raise MemberError(f"{self.name} has been removed or renamed meanwhile; start again from the members.")
        check_doors(gate.door, self.doors)
        try:
            return gate.begin_enrolment(self.name, add=bool(self.uid) and not self.replace, replace=self.replace)
        except AlreadyEnrolled:
            raise AlreadyEnrolled(
                f"{self.name} is already enrolled; choose another name, or record them again from their page."
            ) from None

    def finish(self, enrolling: Enrolment) -> Enrolled:
        return enrolling.finish(self.consent, permit=self.permit, doors=self.doors)
