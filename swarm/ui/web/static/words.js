// Numbers, times and states, as the board words them.

import { h } from "./dom.js";

export const number = (value) => value.toLocaleString("en-US");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const dollars = (value) => value.toLocaleString("en-US", { style: "currency", currency: "USD" });
// Rounded down, so that 100% means all.
export const percent = (share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export function span(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m`;
  if (whole < 172800) return `${Math.floor(whole / 3600)}h ${Math.floor((whole % 3600) / 60)}m`;
  return `${Math.floor(whole / 86400)}d`;
}

export function clock(time, withSeconds = false) {
  const date = new Date(time * 1000);
  const day = date.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
  const second = withSeconds ? "2-digit" : undefined;
  return date.toLocaleString([], { ...day, hour: "2-digit", minute: "2-digit", second, hourCycle: "h23" });
}

export const taskAddress = (id) => `#/task/${encodeURIComponent(id.toWellFormed())}`;
export const taskLink = (id) => h("a.id", { href: taskAddress(id) }, id);
export const badge = (state, text = state) => h(`span.badge.${state}`, text);
/** For swarm's own messages, which put commands between backticks. */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));
