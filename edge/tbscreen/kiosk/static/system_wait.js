// Stays on this page while the station is away, and goes to the sign-in page once it is back.
const ASK_EVERY_MS = 2000;
// If the station never goes away, the system has refused, and the screen must not stay locked.
const GIVE_UP_MS = 60000;

let wasAway = false;
setTimeout(() => (wasAway = true), GIVE_UP_MS);
document.body.inert = true;
setInterval(async () => {
  const answered = await fetch("/sign-in").then(() => true, () => false);
  if (answered && wasAway) location.replace("/sign-in");
  wasAway ||= !answered;
}, ASK_EVERY_MS);
