#pragma once

// The whole public API.
#include "millrace/convert.hpp"
#include "millrace/dynamodb.hpp"
#include "millrace/jobs.hpp"
#include "millrace/mapping.hpp"
#include "millrace/migration.hpp"
#include "millrace/replication.hpp"
#include "millrace/store.hpp"
