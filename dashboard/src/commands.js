// Approve, abort and retry: the buttons, the dialog that asks for a reason, and the answer.

import { Refusal, sendCommand } from "./api.js";
import { button, fill, h, setAttributes, setText, withCode } from "./dom.js";
import { icon } from "./icons.js";

const LONGEST_REASON = 1000;

/** @type {Record<Verb, { label: string, icon: import("./icons.js").IconName, style: string, does: string }>} */
const VERBS = {
  approve: {
    label: "Approve",
    icon: "check",
    style: "primary",
    does: "The release goes on past this step.",
  },
  retry: {
    label: "Retry",
    icon: "rewind",
    style: "primary",
    does: "This revision is released again, from step 1.",
  },
  abort: {
    label: "Abort",
    icon: "cross",
    style: "danger",
    does: "Traffic and pods return to the stable version, and the workload stays held.",
  },
};

/**
 * Whether a command means the same for both. Only an approval is about a step or a gate.
 * @param {Verb} verb
 * @param {Target} one
 * @param {Target | null} other
 */
function isSameTarget(verb, one, other) {
  /** @type {(keyof Target)[]} */
  const fields = ["uid", "release", "revision"];
  if (verb === "approve") fields.push("step", "gate");
  return other !== null && fields.every((field) => one[field] === other[field]);
}

/**
 * @param {string} object Its path.
 * @param {string} name
 */
export function commands(object, name) {
  /** @type {Target | null} */
  let onScreen = null;
  let isSending = false;

  const answer = h("p", { id: "answer", role: "status", "aria-live": "polite", tabindex: "-1" });
  const hint = h("p", { class: "muted", hidden: true }, "Go back to live to act on this release.");
  const dialog = reasonDialog(name, send);
  const offers = /** @type {Verb[]} */ (Object.keys(VERBS)).map((verb) => {
    const look = VERBS[verb];
    const open = () => {
      if (onScreen && !isSending) dialog.open(verb, onScreen);
    };
    // Each has a slot of its own, so that one can come or go while another keeps the focus.
    return {
      verb,
      slot: h("span"),
      control: button({ class: look.style, "data-verb": verb }, open, icon(look.icon), look.label),
    };
  });

  /**
   * @param {string} tone
   * @param {import("./icons.js").IconName} symbol
   * @param {string} text
   */
  function say(tone, symbol, text) {
    answer.dataset.tone = tone;
    fill(answer, [icon(symbol), h("span", {}, ...withCode(text))]);
  }

  /** @param {boolean} sending */
  function setSending(sending) {
    isSending = sending;
    for (const { control } of offers) control.setAttribute("aria-disabled", String(sending));
  }

  /**
   * @param {Verb} verb
   * @param {Target} target
   * @param {string | null} reason
   */
  async function send(verb, target, reason) {
    setSending(true);
    say("grey", "clock", "Sending…");
    if (!offers.some(({ control }) => control === document.activeElement))
      answer.focus({ preventScroll: true });
    try {
      say("green", "check", await sendCommand(object, { verb, reason, ...target }));
      dialog.forgetReason();
    } catch (error) {
      if (error instanceof Refusal) say("red", "failed", error.message);
      else
        say(
          "amber",
          "warning",
          "No answer came. The timeline will show whether the command arrived.",
        );
    }
    setSending(false);
  }

  return {
    element: h(
      "div",
      { class: "steering" },
      h("div", { class: "verbs" }, ...offers.map(({ slot }) => slot), hint),
      answer,
      dialog.element,
    ),

    /**
     * @param {View} view
     * @param {boolean} isNewest
     * @param {boolean} isReplaying
     */
    show({ why, target }, isNewest, isReplaying) {
      onScreen = target;
      if (dialog.closeUnlessFor(target)) {
        say("amber", "warning", "The release changed while the dialog was open. Nothing was sent.");
        // Not back to the button, where the rest of a reason being typed would press it.
        answer.focus({ preventScroll: true });
      }
      const possible = offers.filter(({ verb }) => isNewest && target && why?.verbs.includes(verb));
      hint.hidden = !isReplaying || possible.length === 0;
      for (const offer of offers) {
        const { slot, control } = offer;
        if (isReplaying || !possible.includes(offer)) {
          if (control === document.activeElement) answer.focus({ preventScroll: true });
          control.remove();
        } else if (!control.parentNode) {
          slot.append(control);
        }
      }
    },
  };
}

/**
 * @param {string} name
 * @param {(verb: Verb, target: Target, reason: string | null) => void} onConfirm
 */
function reasonDialog(name, onConfirm) {
  /** @type {{ verb: Verb, target: Target } | null} */
  let asked = null;
  const title = h("h2", { id: "dialog-title" });
  const subject = h("p", { class: "muted" });
  const effect = h("p", { id: "dialog-effect" });
  const reason = h("textarea", { id: "reason", rows: 3, maxlength: LONGEST_REASON });
  const confirm = button({ id: "confirm" }, () => {
    if (!asked || !element.open) return;
    element.close();
    onConfirm(asked.verb, asked.target, reason.value.trim() || null);
  });
  const cancel = button({ id: "cancel" }, () => element.close(), "Cancel");
  const element = h(
    "dialog",
    { "aria-labelledby": title.id, "aria-describedby": effect.id },
    title,
    subject,
    effect,
    h(
      "label",
      { for: reason.id },
      "Reason ",
      h("span", { class: "muted" }, "(optional, kept in the audit trail)"),
    ),
    reason,
    h("footer", {}, cancel, confirm),
  );

  function forgetReason() {
    reason.value = "";
  }

  return {
    element,
    forgetReason,

    /**
     * Returns whether it closed.
     * @param {Target | null} target
     */
    closeUnlessFor(target) {
      if (!element.open || !asked || isSameTarget(asked.verb, asked.target, target)) return false;
      element.close();
      return true;
    },

    /**
     * The target is fixed here, so that a slow confirmation cannot approve a later step.
     * @param {Verb} verb
     * @param {Target} target
     */
    open(verb, target) {
      // After a refusal the reason is still there, for another try at the same command.
      if (asked?.verb !== verb || !isSameTarget(verb, asked.target, target)) forgetReason();
      asked = { verb, target };
      const { label, style, does } = VERBS[verb];
      const { gate, step } = verb === "approve" ? target : { gate: null, step: null };
      if (gate) setText(title, `Open the gate “${gate}”?`);
      else setText(title, step ? `Approve step ${step}?` : `${label} this release?`);
      const about = [
        name,
        target.revision && `revision ${target.revision}`,
        gate && step && `step ${step}`,
      ];
      setText(subject, about.filter(Boolean).join(" · "));
      setText(effect, gate ? "The release goes on past this gate, whatever its hook says." : does);
      setText(setAttributes(confirm, { class: style }), label);
      element.showModal();
    },
  };
}
