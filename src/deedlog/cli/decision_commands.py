"""Commands by which a person decides an approval, settles an unknown effect or acknowledges a finding."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from deedlog.cli import options, output, read_commands
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import Receipt, ReceiptStatus
from deedlog.projections.effect_state import Approval
from deedlog.service.formatting import compact

ApprovalId = Annotated[str, typer.Argument(metavar="APPROVAL", help="Its id, from `deedlog approvals`.")]


class DecisionCommand(TyperCommand):
    """A command that refuses a repeated option. The parser would take the last, as in --not-performed --performed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for each in given:
            if given.count(each) > 1:
                ctx.fail(f"Give {' or '.join([*each.opts, *each.secondary_opts])} only once. Nothing was written.")
        return super().parse_args(ctx, args)


def approvals(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """List the approvals that wait for a decision, with their exact arguments."""
    read_commands.list_("approvals", store=store, tenant=tenant, json=json)


def approve(
    approval: ApprovalId,
    arguments: Annotated[
        str, typer.Option(metavar="JSON", help='New values for editable arguments, such as {"cents": 3000}.')
    ] = "{}",
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Allow one effect, with exactly the arguments that were asked for, or with your edits."""
    edits = options.parse_object(arguments, "--arguments")
    with options.writing(store, tenant) as mem:
        _say_decision(mem.approve(approval, by=options.person(by), reason=reason, arguments=edits), json)


def deny(
    approval: ApprovalId,
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Refuse an effect."""
    with options.writing(store, tenant) as mem:
        _say_decision(mem.deny(approval, by=options.person(by), reason=reason), json)


def revoke(
    approval: ApprovalId,
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Take back an approval that has not been used."""
    with options.writing(store, tenant) as mem:
        _say_decision(mem.revoke(approval, by=options.person(by), reason=reason), json)


def settle(
    key: Annotated[
        str, typer.Argument(metavar="KEY", help="The effect's key, from `deedlog list effects --status unknown`.")
    ],
    reason: options.RequiredReason,
    performed: Annotated[
        bool | None, typer.Option("--performed/--not-performed", help="Whether it really happened. One is required.")
    ] = None,
    attempt: Annotated[int | None, typer.Option(help="The number of the attempt that you checked.")] = None,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="What the call should return from now on.")] = None,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Record how an effect with an unknown outcome really ended."""
    if performed is None:  # The parser's own complaint would suggest --performed alone.
        raise InvalidInput("Say what you found, with --performed or --not-performed. Nothing was written.")
    value = None if result is None else options.parse_json(result, "--result")
    with options.writing(store, tenant) as mem:
        state = mem.settle(
            key, performed=performed, by=options.person(by), reason=reason, result=value, attempt=attempt
        )
    outcome = "performed, and will not be repeated" if performed else "not performed, and may be tried again"
    output.say_json(state) if json else output.say(f"{key} is settled as {outcome}.")


def receipt(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The effect's key.")],
    id: Annotated[str, typer.Argument(metavar="ID", help="The provider's own id for what it did.")],
    status: Annotated[ReceiptStatus, typer.Option(help="What the provider says of it now.")],
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Record that an effect has succeeded, failed or been reversed at its provider since."""
    with options.writing(store, tenant) as mem:
        state = mem.add_receipt(Receipt(key, id, status=status), by=options.person(by))
    output.say_json(state) if json else output.say(f"{state.key} is {state.status}.")


def acknowledge(
    finding: Annotated[str, typer.Argument(metavar="FINDING", help="Its id, from `deedlog reconcile`.")],
    reason: options.RequiredReason,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Take on a finding that no repair can undo, so that it no longer fails the report."""
    with options.writing(store, tenant) as mem:
        mem.acknowledge(finding, by=options.person(by), reason=reason)
    output.say_json({"finding": finding, "acknowledged": True}) if json else output.say(f"{finding} is acknowledged.")


def _say_decision(approval: Approval, json: bool) -> None:
    by = approval.by if approval.status == "denied" else " and ".join(approval.approved_by)
    more = approval.rule.approvers - len(approval.approved_by)
    verdict = f"Approved by {by}, and waits for {more} more" if approval.status == "waiting" else ""
    words = f"{verdict or f'{approval.status.capitalize()} by {by}'}: {approval.tool} {compact(approval.arguments)}"
    output.say_json(approval) if json else output.say(words, *filter(None, [approval.note]))
