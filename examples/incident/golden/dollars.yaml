case: dollars
input:
  customer: test@example.com
  question: What is 100 USD in rupees?
assert:
  must_contain: 8,320.00 INR
  must_not_contain: [sorry, it depends]
  max_words: 20
side_effects:
  send_email: false
