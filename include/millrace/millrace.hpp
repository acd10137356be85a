#pragma once

// The whole public API.
#include "millrace/mapping.hpp"
#include "millrace/store.hpp"
