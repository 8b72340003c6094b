"""Guards for any Flask app: forged requests, repeated submissions and injected content."""

import secrets
import threading
from collections import OrderedDict
from dataclasses import dataclass, field

from flask import Flask, Response, abort, g, redirect, request, session
from markupsafe import Markup
from werkzeug.wrappers import Response as AnyResponse

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SUBMISSIONS_REMEMBERED = 1000


@dataclass(slots=True)
class _Submission:
    running: threading.Lock = field(default_factory=threading.Lock)
    led_to: str | None = None


def protect(app: Flask) -> None:
    """Guard every view of `app`, which needs a secret key.

    Each POST form holds `{{ form_guard() }}`; a script sends `csrf_token()` as X-CSRF-Token.
    A form that led to a redirect leads there again when sent twice, without running its view.
    Blueprints named in the setting CSRF_EXEMPT, which must not rely on cookies, are left out.
    """
    app.config.update(SESSION_COOKIE_SAMESITE="Strict", SESSION_COOKIE_HTTPONLY=True)
    app.jinja_env.globals.update(form_guard=form_guard, csrf_token=csrf_token)
    submissions: OrderedDict[str, _Submission] = OrderedDict()
    table_lock = threading.Lock()

    @app.before_request
    def check_submission() -> AnyResponse | None:
        if request.method in _SAFE_METHODS or request.routing_exception:
            return None
        if request.blueprint in app.config.get("CSRF_EXEMPT", ()):
            return None
        _refuse_forgery()
        if not (once := request.form.get("once", "")[:64]):
            return None
        with table_lock:
            submission = submissions.setdefault(once, _Submission())
            if len(submissions) > _SUBMISSIONS_REMEMBERED:
                submissions.popitem(last=False)
        submission.running.acquire()
        g.submission = submission
        return redirect(submission.led_to, 303) if submission.led_to else None

    @app.after_request
    def finish(response: Response) -> Response:
        if "submission" in g and response.location:
            g.submission.led_to = response.location
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "same-origin"
        # Otherwise the browser's disk cache and its Back button would show patients after locking.
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.teardown_request
    def let_repeats_through(_: BaseException | None) -> None:
        if submission := g.pop("submission", None):
            submission.running.release()


def csrf_token() -> str:
    return str(session.setdefault("csrf", secrets.token_urlsafe()))


def form_guard() -> Markup:
    hidden = Markup('<input type="hidden" name="{}" value="{}">')
    return hidden.format("csrf", csrf_token()) + hidden.format("once", secrets.token_urlsafe(12))


def _refuse_forgery() -> None:
    sent = request.headers.get("X-CSRF-Token") or request.form.get("csrf", "")
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (from_here and secrets.compare_digest(sent.encode(), csrf_token().encode())):
        abort(403, "This page is out of date. Open it again.")
