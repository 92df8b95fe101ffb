# frozen_string_literal: true

# An action of CausesController, and the rivals' actions to start just before it.
Cause = Struct.new(:action, :description, :rivals)

Cause::ALL = [
  ["n_plus_one", "A query for each of 4,000 customers"],
  ["slow_query", "One query that no index can help"],
  ["many_records", "Loading every order, only to count them"],
  ["partials", "A partial for each of 6,000 rows"],
  ["http", "A call to a slow API"],
  *([["redis", "A slow Redis command"]] if ENV.key?("EXAMPLE_REDIS_URL")),
  ["file", "Reading a slow file"],
  ["subprocess", "Running another program"],
  ["sleeping", "A forgotten sleep"],
  ["pool", "Two exports have both database connections", %w[export export]],
  ["lock", "Another request holds a Mutex", %w[refresh]],
  ["gvl", "Another request keeps Ruby busy", %w[build]],
  ["gc", "Too many objects"],
  ["starved", "Other processes want the same CPU"],
  ["queued", "All five of the server's threads are taken", %w[linger] * 5],
  ["code_loading", "Loading code in the middle of a request"],
  ["hot_code", "A Regexp that backtracks"]
].map { |action, description, rivals| Cause.new(action, description, rivals || []) }.freeze
