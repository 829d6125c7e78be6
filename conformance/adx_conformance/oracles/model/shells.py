"""The right answers to shells."""

from adx_conformance.operations import vocabulary
from adx_conformance.operations.calls import Call
from adx_conformance.operations.vocabulary import Ending
from adx_conformance.oracles.model.prediction import Unpredictable, failure, optional, success, usual
from adx_conformance.scenarios.scenario import Expectation
from adx_conformance.values.difference import Loose, Usual


class Shells:
    def __init__(self) -> None:
        # How the last command of each session ends, and the sessions that have been polled since.
        self._sessions: dict[str, Ending | None] = {}
        self._polled: set[str] = set()

    def expect(self, call: Call, earlier_output: str) -> Expectation:
        session = call.args["session_id"]
        known = session in self._sessions
        if call.id == "shell.close":
            self._sessions.pop(session, None)
            return optional(success(error=None), not known)
        if call.id == "shell.create":
            if known or call.args.get("shell") == vocabulary.MISSING_SHELL:
                return optional(failure(), known)
            self._sessions[session] = None
        elif not known:
            return failure()
        elif call.id == "shell.run":
            if call.args["command"] not in vocabulary.SHELL_COMMANDS:
                raise Unpredictable("a command that the model does not know")
            self._sessions[session] = vocabulary.SHELL_COMMANDS[call.args["command"]]
            self._polled.discard(session)
        else:
            return self._poll(session, earlier_output)
        return success(error=None)

    def _poll(self, session: str, earlier_output: str) -> Expectation:
        """Generated scenarios wait for each command to end before they poll again."""
        if not (ending := self._sessions[session]):
            return usual(success(status="running"))
        said, again = ending.stdout.strip(), session in self._polled
        self._polled.add(session)
        shows = Loose(f'output that holds "{said}"', lambda text: isinstance(text, str) and said in text)
        # A server may give each piece of the output once, as it comes.
        in_all = Loose(
            shows.wanted, lambda text: said in earlier_output + (text if isinstance(text, str) else "")
        )
        return usual(success(status="done", exit_code=ending.code, stdout=Usual(shows, in_all)), again)
