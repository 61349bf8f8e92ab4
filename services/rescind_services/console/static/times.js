// Showing and reading times. A browser's own field for them hides a half-typed time from the page,
// which would then filter by nothing. So a time is typed as text, in one form for every locale.

const SHOWN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const ZONED = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
// 2027-01-31, then perhaps 14:00 or 14:00:05.25, and after that perhaps Z or +01:00.
const TYPED = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:\d\d(?:\.\d{1,9})?)? ?(Z|[+-]\d\d:\d\d)?)?$/;

export const when = (time) => SHOWN.format(new Date(time));
export const withZone = (time) => ZONED.format(new Date(time));

// `{ time }` or `{ error }`. Without a zone it is the browser's own time.
export function readTime(typed) {
  const [, day, minute = "00:00", seconds = "", zone] = TYPED.exec(typed.toUpperCase()) ?? [];
  if (!day) return { error: "Write it as 2027-01-31 14:00, with hours from 00 to 23." };
  const written = `${day}T${minute}${seconds}`;
  const time = new Date(written + (zone ?? ""));
  // A Date takes 30 February, or an hour that summer time skips, for a later time.
  const onTheClock = zone
    ? new Date(`${written}Z`)
    : new Date(time - time.getTimezoneOffset() * 6e4);
  const exists = !isNaN(time) && onTheClock.toISOString().startsWith(`${day}T${minute}`);
  if (!exists) return { error: "There is no such time." };
  // A Date holds milliseconds, and the ledger microseconds.
  return { time: zone ? `${day}T${minute}${seconds || ":00"}${zone}` : time.toISOString() };
}
