assay_library(campaign
  SOURCES campaign.cpp corpus.cpp findings.cpp merge.cpp mixer.cpp sequence.cpp
  PUBLIC assay::engine)

assay_test(campaign SOURCES campaign_test.cpp merge_test.cpp
           LIBRARIES assay::campaign assay::properties)
