# yaml-language-server: $schema=../oncegate.schema.json
#
# Receives Stripe webhooks. The handler must still verify Stripe-Signature, and answer 4xx if it is wrong.

upstream: http://127.0.0.1:3000

routes:
  # Spell the path as it is registered with Stripe. A request to another spelling cannot use up an event's ID.
  - match: POST /webhooks/stripe
    # The event's ID, evt_…
    key: body.id
    requireKey: true
    # Stripe signs each attempt anew, so nothing that it sends is both stable and secret. Whoever knows an event's ID
    # can get the stored answer: keep that answer empty. Give each endpoint its own word in place of "stripe",
    # because one event has the same ID at all of them.
    caller: "stripe:{header.Host}"
    # The ID alone says which event this is. Fields such as pending_webhooks need not stay the same.
    ignore: [body]
    # Stripe retries for three days. Use 31d to also absorb manual resends, which work for 30.
    ttl: 96h
    # Only a success is kept, so a request with a bad signature, or one that is redirected, cannot use up an ID.
    release: [301, 302, 303, 307, 308, 4xx, 5xx]
    # An event whose outcome is unknown runs again. Use block if a second run is worse than a lost event.
    onUnknown: retry
    wait: 5s
