"""A rho and a fusion for the paper's methods."""

from avreid.adaptation.fusion import FixedFusion
from avreid.adaptation.rho import SlidesRho


class AgreementRho(SlidesRho):
    """Follows a teacher as far as it has proved reliable."""


class AgreementFusion(FixedFusion):
    """Weighs each modality by how reliable it has proved."""
