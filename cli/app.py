"""The application that the commands add themselves to."""

from cyclopts import App, Parameter

from recordmill.version import VERSION

app = App(
    name="recordmill",
    help="Turn raw files into a sharded TFRecord dataset that describes itself.",
    help_epilogue="--debug shows tracebacks and Beam's log. A build gives Beam what follows --.",
    help_format="plaintext",
    version=VERSION,
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
