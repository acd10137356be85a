#pragma once

#include "millrace/simulation.hpp"
