"""Install cbf 0.1.0."""

from alembic import op

from pycbf.store import scripts

revision = "0.1.0"
down_revision = None


def upgrade() -> None:
    op.get_context().impl.static_output(scripts.functions())
