"""Makes TLS certificates with the openssl program."""

from dataclasses import dataclass
from pathlib import Path

from harness.build import execute

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc")


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path

    def issue(self, name: str) -> "Identity":
        """Sign a certificate for 127.0.0.1 with this authority's key."""
        signer = ("-CA", str(self.certificate), "-CAkey", str(self.key))
        uses = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
        return make_identity(self.certificate.parent, name, *signer, *uses)


def make_identity(folder: Path, name: str, *flags: str) -> Identity:
    """Without flags, it is an authority's."""
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    outputs = ("-out", made.certificate, "-keyout", made.key)
    execute("openssl", "req", "-x509", *_NEW_KEY, "-subj", f"/CN={name}", *outputs, *flags)
    return made
